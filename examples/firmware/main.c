/* Learns the digits on the board: trains on batches, and tests on single images that it has not seen. */
#include <stdio.h>

#include "board.h"
#include "digits.h"
#include "net.h"

enum { EPOCHS = 3, TRAINING = 1440 };

static net_state state;
static unsigned char scratch[NET_SCRATCH_BYTES] __attribute__((aligned(64)));

static void read_image(int digit, float *pixels) {
    for (int at = 0; at < PIXELS; at++) pixels[at] = images[digit][at] / 16.0f;
}

static float accuracy(void) {
    int right = 0;
    for (int digit = TRAINING; digit < DIGITS; digit++) {
        float x[PIXELS], scores[CLASSES];
        int best = 0;
        read_image(digit, x);
        net_infer(&state, scratch, x, scores);
        for (int other = 1; other < CLASSES; other++) best = scores[other] > scores[best] ? other : best;
        right += best == labels[digit];
    }
    return 100.0f * right / (DIGITS - TRAINING);
}

int main(void) {
    net_init(&state);
    printf("%u bytes of RAM; untrained: %.1f%% right\n", (unsigned)(sizeof state + sizeof scratch), accuracy());
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        unsigned long instructions = 0;
        for (int first = 0; first < TRAINING; first += BATCH) {
            float x[BATCH * PIXELS], loss;
            int32_t y[BATCH];
            for (int row = 0; row < BATCH; row++) {
                read_image(first + row, &x[row * PIXELS]);
                y[row] = labels[first + row];
            }
            start_counting();
            if (net_train(&state, scratch, x, y, &loss) != 0) return 1;
            instructions = instructions_counted();
        }
        printf("epoch %d, at %lu instructions a step: %.1f%% right\n", epoch, instructions, accuracy());
    }
    return 0;
}
