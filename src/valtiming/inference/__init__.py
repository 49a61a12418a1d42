"""Running a model: the detector, its streams and back ends, and the decisions that they give."""
