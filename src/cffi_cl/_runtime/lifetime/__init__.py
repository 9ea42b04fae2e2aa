"""When handles and memory are let go of."""
