<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS for a vehicle: export CYCLONEDDS_URI=file://THIS_FILE for the nodes and the camera
     drivers. The kernel caps the buffer at net.core.rmem_max, so raise that to the same size. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <MaxMessageSize>65500B</MaxMessageSize>
      <FragmentSize>62000B</FragmentSize>
    </General>
    <Internal>
      <!-- Six 1600x900 colour images come to 26 MB at once. -->
      <SocketReceiveBufferSize max="64MiB"/>
      <DefragUnreliableMaxSamples>16</DefragUnreliableMaxSamples>
    </Internal>
  </Domain>
</CycloneDDS>
