/* Start-up code and a timer. `printf` and `exit` reach the host through semihosting. */
#include "board.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define TIMER ((volatile struct { uint32_t control, value, reload; } *)0x40000000)
/* The timer runs at 25 MHz, and with `-icount shift=0` QEMU takes a nanosecond for each instruction. */
#define INSTRUCTIONS_PER_TICK 40

extern char data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

void start_counting(void) {
    TIMER->reload = UINT32_MAX;
    TIMER->value = UINT32_MAX;
    TIMER->control = 1;
}

unsigned long instructions_counted(void) { return (UINT32_MAX - TIMER->value) * INSTRUCTIONS_PER_TICK; }

void reset(void) {
    COPROCESSOR_ACCESS |= 15u << 20; /* Turns the FPU on. */
    __asm__ volatile("dsb\n isb" ::: "memory");
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    initialise_monitor_handles();
    exit(main());
}

void _fini(void) {}

static void fault(void) { _Exit(2); }

__attribute__((used, section(".vector_table"))) static const struct {
    char *stack;
    void (*reset)(void), (*non_maskable_interrupt)(void), (*hard_fault)(void);
} vector_table = {stack_top, reset, fault, fault};
