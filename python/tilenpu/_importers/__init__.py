"""Turns PyTorch graphs and ONNX models into linalg on tensors, through torch-mlir.

torch and onnx are slow to import, and a saved program needs neither, so each is imported
only by the modules named after it.
"""
