"""Where do I cut?"""
