"""Carries out the plan inside pytest."""
