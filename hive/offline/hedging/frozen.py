"""The policy and the gate, as fixed before any trace was replayed. A change to them is a new study."""

VERSION = 1

WINDOW, FEWEST_WORDS = 320, 80
THRESHOLD, RUNNING = 4.0, 2  # the score must be above this, so many observations in a row
STRIDE = 20  # words between observations
PER_WORDS = 100  # the score is the phrases' weight in this many words

DOUBT = "maybe, perhaps, possibly, probably, might, seems, unclear, unsure, assume, assuming, guess, hmm"
RETREAT = (
    "wait, actually, however, instead, alternatively, oops, sorry, apologize, mistake, incorrect, wrong, "
    "recheck, recalculate, reconsider, double-check, try again, start over, another approach, not sure"
)
IMPASSE = (
    "stuck, confused, contradiction, impossible, not possible, cannot, can't, no solution, give up, "
    "don't know, do not know, doesn't make sense, does not make sense, doesn't work, not enough information"
)
WEIGHTS = {
    phrase: weight
    for weight, phrases in enumerate((DOUBT, RETREAT, IMPASSE), 1)
    for phrase in phrases.split(", ")
}

FEWEST_OF_EACH = 20  # right drafts, and failed ones; with fewer, the study is censored
LEAST_RECALL, MOST_FALSE_HEDGES = 0.6, 0.25
# Against the fixed delay that launches as often, it must catch as many failures, and warn of them earlier.
