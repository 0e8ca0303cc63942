//! The Vulkan layer that captures a program.
