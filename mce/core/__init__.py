"""The inner solve, its gradient and the loss: tensors in, tensors out."""
