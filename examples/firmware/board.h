/* Arm's MPS2 board with a Cortex-M4F (AN386), as QEMU emulates it. */
#ifndef BOARD_H
#define BOARD_H

void start_counting(void);
unsigned long instructions_counted(void);

#endif
