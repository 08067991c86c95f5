<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS over shared memory alone: no socket is opened. Replays and tests use it. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <!-- Two participants fit in a container's default 64 MB of /dev/shm. -->
      <segment_size>25165824</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="local_only" is_default_profile="true">
    <rtps>
      <!-- A node that starts again is otherwise found up to 3 s later. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports><transport_id>shared_memory</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
