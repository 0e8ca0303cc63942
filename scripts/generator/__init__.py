"""Turns the Vulkan registry into vktape's checked-in API tables."""
