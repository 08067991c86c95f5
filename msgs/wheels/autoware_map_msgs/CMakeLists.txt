# The ROS wheels lack autoware_map_msgs. This generates what the tests need of it.
cmake_minimum_required(VERSION 3.20)
project(autoware_map_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}" msg/*.msg)
leave_out_cpp_messages()
rosidl_generate_interfaces(${PROJECT_NAME} ${messages}
  DEPENDENCIES std_msgs)
ament_package()
