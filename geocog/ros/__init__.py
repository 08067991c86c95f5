"""What the nodes share. The only part of the library that imports rclpy."""
