"""What runs where the simulator does. It imports neither torch nor BoTorch."""
