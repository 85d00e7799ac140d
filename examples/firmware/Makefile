# Builds MAIN with the net.c in BUILD for a Cortex-M4, and runs it in QEMU.
BUILD ?= ../../build/firmware
MAIN ?= main.c
FLAGS := -O2 -ffp-contract=fast -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Wall -Wextra

.PHONY: run

run: $(BUILD)/firmware.elf
	qemu-system-arm -machine mps2-an386 -nographic -semihosting -icount shift=0 -kernel $< < /dev/null

$(BUILD)/firmware.elf: $(MAIN) board.c $(BUILD)/net.c board.ld
	arm-none-eabi-gcc $(FLAGS) -I. -I$(BUILD) $(filter %.c,$^) -T board.ld -nostartfiles --specs=rdimon.specs \
		-Wl,--gc-sections -lm -o $@
