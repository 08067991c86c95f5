# The vehicle and the rules of guard_node. Copy this file, measure your vehicle, and pass it as
# vehicle:=FILE to a launch, or as --vehicle FILE to a replay.
/**:
  ros__parameters:
    vehicle:
      # Bumper to bumper.
      length_m: 5.176
      # With mirrors.
      width_m: 2.297
      # Rear bumper to rear axle.
      rear_overhang_m: 1.127
      # Axle to axle.
      wheelbase_m: 3.089
      # Of any trajectory.
      max_speed_mps: 40.0
      # One over the turning radius in m.
      max_curvature: 0.2
      # Speeding up.
      max_acceleration_mps2: 3.0
      # Of an emergency stop.
      max_braking_mps2: 7.0
      # In curves.
      max_lateral_mps2: 4.5
      # Along the path.
      max_jerk_mps3: 12.0
    rules:
      # From image to guard.
      max_plan_age_s: 0.5
      # Of the last good plan, from its image.
      hold_s: 1.0
      # Older odometry stops it.
      max_odometry_age_s: 0.3
      # Good plans in a row that end a stop.
      resume_plans: 3
      # Of an ordinary stop.
      stop_braking_mps2: 3.0
      # Between vehicle and plan.
      max_offset_m: 1.5
      # The same, in heading.
      max_heading_error_rad: 0.35
      # The same, in speed.
      max_speed_error_mps: 3.5
      # Forgiven in each planned point.
      plan_noise_m: 0.05
