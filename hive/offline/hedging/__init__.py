"""A study, and no part of serving: would a draft's own words have told in time that it was going to fail?"""
