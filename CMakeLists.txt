cmake_minimum_required(VERSION 3.20)
project(geocog_ros)

option(GEOCOG_MESSAGES_ONLY "Only the messages for Python, where pip installs the code" OFF)

include(msgs/wheels/fix_wheels.cmake)
find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}/msgs" CONFIGURE_DEPENDS msgs/msg/*.msg)
list(TRANSFORM messages PREPEND "${PROJECT_SOURCE_DIR}/msgs:")
if(GEOCOG_MESSAGES_ONLY)
  leave_out_cpp_messages()
endif()
rosidl_generate_interfaces(${PROJECT_NAME} ${messages}
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

if(NOT GEOCOG_MESSAGES_ONLY)
  file(GLOB nodes RELATIVE "${PROJECT_SOURCE_DIR}" *_node)
  ament_get_python_install_dir(python_dir)
  install(DIRECTORY geocog ${nodes} DESTINATION "${python_dir}"
    PATTERN __pycache__ EXCLUDE PATTERN share EXCLUDE)
  # In the source tree, geocog/share holds links to these.
  install(DIRECTORY msgs/msg config DESTINATION "${python_dir}/geocog/share")
  install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)
  foreach(node IN LISTS nodes)
    install(PROGRAMS ${node}/__main__.py DESTINATION lib/${PROJECT_NAME} RENAME ${node})
  endforeach()
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
