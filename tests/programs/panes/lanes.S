# The same instructions whatever the compiler, for snapshots of the screen.
	.intel_syntax noprefix
	.globl _start
	.type _start, @function
_start:
	lea rsi, [rip+table]
	vmovups ymm1, [rsi]
	mov ecx, 2
again:
	vsqrtps ymm2, ymm1
	dec ecx
	jnz again
	vmovdqu ymm3, [rip+indices]
	vmovdqu ymm4, [rip+enabled]
	vgatherdps ymm5, [rsi+ymm3*4], ymm4
	ud2
	.size _start, .-_start

	.data
	.type table, @object
table:	.float 0, 1, 4, -9, 16, 0.25, 36, 49
	.size table, 32
indices: .long 7, 6, 5, 4, 3, 1000000, 1, 0
enabled: .long 0, 0, 0, 0, 0, -1, 0, -1
	.section .note.GNU-stack, "", @progbits
