# The ROS wheels lack carla_msgs. This generates the one message of it that the nodes use.
cmake_minimum_required(VERSION 3.20)
project(carla_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
leave_out_cpp_messages()
rosidl_generate_interfaces(${PROJECT_NAME} msg/CarlaEgoVehicleControl.msg DEPENDENCIES std_msgs)
ament_package()
