# WCog-VLA on pretrained SmolVLM2-256M. Its heads stay untrained: the data gives the normalisation.
planner: wcog
size: small
