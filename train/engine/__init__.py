"""What the stages' Trainers share."""
