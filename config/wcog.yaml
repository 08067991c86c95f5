# Parameters of perception_node and wcog_node. Copy this file and pass it as params:=FILE.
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
    # Refuse images that are frozen, black or all one colour.
    vet_images: true
    # Plan only under a known command that has not expired. control:=true implies it.
    require_command: false
    # A required command expires this long after its stamp.
    command_timeout_s: 2.0
    # A frame that takes longer ends the node, which its launch then starts again.
    hang_timeout_s: 10.0
    # The rest is for wcog_node alone.
    # diffusion (ADDT), text (the language model), or reasoned-text (the same, after Game-CoT).
    trajectory: diffusion
    # Fixes the noise that diffusion starts from.
    seed: 0
    # How often Game-CoT is written, if there is idle time for it. 0 turns it off.
    reasoning_period_s: 2.0
