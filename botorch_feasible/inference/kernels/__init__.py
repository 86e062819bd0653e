"""Covariance functions, ours and those read from GPyTorch, behind one interface."""

from botorch_feasible.inference.kernels.algebra import Kernel, Parameter
from botorch_feasible.inference.kernels.standard import KERNELS, NamedKernel

__all__ = ["KERNELS", "Kernel", "NamedKernel", "Parameter"]
