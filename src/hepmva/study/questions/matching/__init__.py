"""Does simulation match data?"""
