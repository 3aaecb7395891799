"""Is it working?"""
