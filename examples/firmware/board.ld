/* Code and constants stay in the 4 MB that stand for flash. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vector_table)) *(.text*) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > ram
    data_in_flash = LOADADDR(.data);
    end = .;
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
