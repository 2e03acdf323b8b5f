/* Counts and weighs a text's n-grams. A stored routine depends on every step of the hash. */

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

#define BASE 0x9E3779B97F4A7C15u /* of the polynomials that are hashes */
enum { BITS = 22, LONGEST = 4, RARE = 2, WORDS = 0, LETTERS = 1 };

/* The distinct hashes of one block, which follow those of the blocks before it. */
struct counter {
    int32_t *hashes, *times;
    size_t n;
    uint64_t salt;
    size_t *slots, mask; /* an open table of places in `hashes`, from 1 */
};

static void count(struct counter *counter, uint64_t polynomial) {
    uint64_t mixed = polynomial + counter->salt;
    for (int round = 0; round < 2; round++)
        mixed = (mixed ^ mixed >> 29) * BASE;
    int32_t hash = (int32_t)(mixed >> (64 - BITS));
    size_t slot = (size_t)hash * 3 & counter->mask;
    while (counter->slots[slot] && counter->hashes[counter->slots[slot] - 1] != hash)
        slot = (slot + 1) & counter->mask;
    if (!counter->slots[slot]) {
        counter->hashes[counter->n] = hash;
        counter->times[counter->n] = 0;
        counter->slots[slot] = ++counter->n;
    }
    counter->times[counter->slots[slot] - 1]++;
}

static bool is_digit(uint32_t code) { return code >= '0' && code <= '9'; }

/* Only ASCII parts words, so that no table of Unicode's is needed. */
static bool is_in_word(uint32_t code) {
    return code > 127 || is_digit(code) || ((code | 32) >= 'a' && (code | 32) <= 'z');
}

static void count_words(struct counter *counter, const uint32_t *codes, size_t n) {
    uint64_t before = 0;
    for (size_t at = 0; at < n; at++) {
        uint64_t word = 0, power = 1;
        if (!is_in_word(codes[at]))
            continue;
        for (; at < n && is_in_word(codes[at]); at++, power *= BASE)
            word += codes[at] * power;
        count(counter, word * BASE);
        if (before)
            count(counter, ((before ^ before >> 29) * BASE + word) * BASE);
        before = word;
    }
}

/* Every digit is alike here, so that a number's shape is seen. */
static void count_letters(struct counter *counter, const uint32_t *codes, size_t n) {
    for (size_t start = 0; start < n; start++) {
        uint64_t run = BASE;
        for (size_t at = start; at < n && at < start + LONGEST; at++) {
            run = (run + (is_digit(codes[at]) ? '0' : codes[at])) * BASE;
            count(counter, run);
        }
    }
}

/* A power of two that leaves the table at most half full. */
static size_t slots_for(size_t n_codes) {
    size_t slots = 2;
    while (slots < 2 * LONGEST * n_codes && slots < (size_t)2 << BITS)
        slots *= 2;
    return slots;
}

bool hive_count_ngrams(const uint32_t *codes, const int64_t *lengths, size_t n_parts, size_t n_columns,
                       const struct hive_ngrams *into) {
    struct counter counter = {.hashes = into->hashes, .times = into->times};
    into->edges[0] = 0;
    for (size_t part = 0; part < n_parts; codes += lengths[part++]) {
        size_t n = (size_t)lengths[part], slots = slots_for(n);
        if (!(counter.slots = malloc(slots * sizeof *counter.slots)))
            return false;
        counter.mask = slots - 1;
        for (size_t kind = WORDS; kind <= LETTERS; kind++) {
            memset(counter.slots, 0, slots * sizeof *counter.slots);
            counter.salt = part % n_columns * 2 + kind;
            (kind == WORDS ? count_words : count_letters)(&counter, codes, n);
            into->edges[2 * part + kind + 1] = (int32_t)counter.n;
        }
        free(counter.slots);
    }
    return true;
}

void hive_weigh_ngrams(const struct hive_vocabulary *known, const struct hive_ngrams *found, size_t n_texts,
                       const struct hive_features *into) {
    const int32_t *edges = found->edges;
    int32_t n_rare = into->rare_edges[0] = 0;
    for (size_t text = 0; text < n_texts; text++) {
        double covered = 0, shared = 0;
        into->n_words[text] = 0;
        for (size_t block = 0; block < 2 * known->n_columns; block++, edges++) {
            double total = 0, held = 0, share = known->shares[block / 2] / 2;
            for (int32_t at = edges[0]; at < edges[1]; at++) {
                int32_t place = into->places[at] = known->places[found->hashes[at]];
                float often = found->times[at] == 1 ? 1 : 1 + logf((float)found->times[at]);
                total += into->values[at] = often * often * known->rarities[place];
                held += known->holders[place] > 0 ? into->values[at] : 0;
                if (block % 2 == WORDS && known->holders[place] <= RARE)
                    into->rare[n_rare++] = found->hashes[at];
            }
            for (int32_t at = edges[0]; at < edges[1]; at++)
                into->values[at] = sqrtf(into->values[at] * (float)(share / total));
            covered += total ? share * held / total : 0;
            shared += total ? share : 0;
            into->n_words[text] += block % 2 == WORDS ? edges[1] - edges[0] : 0;
        }
        into->coverage[text] = (float)(covered / shared);
        into->rare_edges[text + 1] = n_rare;
    }
}
