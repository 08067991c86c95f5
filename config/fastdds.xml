<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for a vehicle: shared memory on one computer, and UDP between computers. Export
     FASTRTPS_DEFAULT_PROFILES_FILE=THIS_FILE for the nodes and for the camera drivers, since
     an image passes through the segment of its sender. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <!-- For each process, in /dev/shm: five sets of six 1600x900 colour images. -->
      <segment_size>134217728</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="vehicle" is_default_profile="true">
    <rtps>
      <!-- A node that starts again is otherwise found up to 3 s later. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
