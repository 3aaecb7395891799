"""Which variables matter?"""
