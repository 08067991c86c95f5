# Parameters of geocot_node. Copy this file and pass it as params:=FILE.
/**:
  ros__parameters:
    # A bundle folder or hub id. The launch argument of the same name overrides it.
    bundle: ""
    # auto takes the fastest back end that has passed its parity check on this machine.
    backend: auto
    # rectified, distorted, or auto, which goes by "rect" in the image topic's name.
    image_geometry: auto
    # Configure and activate at start-up. Set it to false under a lifecycle manager.
    autostart: true
    # Diagnostics report an input that has been silent for this long.
    input_timeout_s: 2.0
