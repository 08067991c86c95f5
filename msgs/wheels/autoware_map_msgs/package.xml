<?xml version="1.0"?>
<package format="3">
  <name>autoware_map_msgs</name>
  <version>0.0.0</version>
  <description>The few messages that geocog uses, for its tests on ROS from wheels.</description>
  <maintainer email="maintainers@geocog.invalid">geocog maintainers</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>std_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
