// Runs snippets on this CPU. Each record on standard input is a snippet's
// number and a machine state; the same record comes back as the snippet left
// it.

#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>

struct {
  uint64_t Snippet, Faulted, Flags, Registers[16], Xmm[32], RedZone[16];
} State;
extern void (*Snippets[])(void);
void (*Chosen)(void);
void enter(void);

__asm__(".macro each_register code\n"
        ".set At, 24\n"
        ".irp r, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, "
        "r12, r13, r14, r15\n"
        ".ifnc \\r, rsp\n"
        "\\code movq, %\\r\n"
        ".endif\n"
        ".set At, At + 8\n"
        ".endr\n"
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "\\code movdqu, %xmm\\n\n"
        ".set At, At + 16\n"
        ".endr\n"
        ".endm\n"
        ".macro load move, register\n"
        "\\move State+At(%rip), \\register\n"
        ".endm\n"
        ".macro save move, register\n"
        "\\move \\register, State+At(%rip)\n"
        ".endm\n"
        ".text\n"
        "enter:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15, rax\n"
        "push %\\r\n"
        ".endr\n"
        "lea -136(%rsp), %rdi; lea State+408(%rip), %rsi; mov $16, %ecx\n"
        "rep movsq\n"
        "push State+16(%rip); popf\n"
        "each_register load\n"
        "call *Chosen(%rip)\n"
        "each_register save\n"
        "pushf; pop State+16(%rip)\n"
        "lea -136(%rsp), %rsi; lea State+408(%rip), %rdi; mov $16, %ecx\n"
        "rep movsq\n"
        ".irp r, rax, r15, r14, r13, r12, rbp, rbx\n"
        "pop %\\r\n"
        ".endr\n"
        "ret\n");

static sigjmp_buf AfterFault;
static void onFault(int Signal) { siglongjmp(AfterFault, 1); }

int main(void) {
  struct sigaction Action = {.sa_handler = onFault, .sa_flags = SA_NODEFER};
  sigaction(SIGFPE, &Action, 0);
  while (fread(&State, sizeof State, 1, stdin)) {
    Chosen = Snippets[State.Snippet];
    if (sigsetjmp(AfterFault, 0))
      State.Faulted = 1;
    else
      enter();
    fwrite(&State, sizeof State, 1, stdout);
  }
}
