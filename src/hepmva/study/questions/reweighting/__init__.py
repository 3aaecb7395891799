"""Which weights make one class look like the other?"""
