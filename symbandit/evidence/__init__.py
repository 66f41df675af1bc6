"""What the data say: confidence sets, the model check, and stopping rules."""
