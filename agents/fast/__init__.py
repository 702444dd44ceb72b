"""What `fast=true` adds: recorded functions, and kernels that each replace one operation."""
