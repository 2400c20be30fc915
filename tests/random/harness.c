/* Runs each random program on the most hostile memory on which it is still a correct program.
 *
 * A traced copy of the program runs first and shows which bytes it accesses. If it leaves its arrays
 * or divides by zero, that input is dropped. For the real run, every element whose first value is
 * never read holds garbage, each array lies with its first or last accessed byte against an
 * unreadable page, and no page is readable that holds no accessed element: not even inside an array.
 */
#define TRACE
#include "world.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern program *const programs[];
extern const u64 seeds[];

#define ENUMERATE(type, name) name##_,
enum { ARRAYS(ENUMERATE) COUNT };
#define SIZE(type, name) sizeof(type),
static const size_t sizes[] = {ARRAYS(SIZE)};

enum { INPUTS = 4, EPOCHS = 6, MOST_TOUCHES = 30000, PAGE = 4096, SPACING = 1 << 20 };
enum { UNTOUCHED, WRITTEN, READ };

struct range { size_t low, high; };

struct world global;
static char *fenced, *open_memory;
static struct range ranges[EPOCHS][COUNT];
static u8 fate[COUNT][N], accessed[EPOCHS][COUNT][N];
static char *starts[COUNT];
static int tracing, epoch;
static long touches, calls, calls_in_epoch;
static jmp_buf rejected;
static u64 state;
static char running[80];

static u64 draw(void) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 33;
}

u64 opaque(u64 x) { return x * 7 + 1; }
u64 pure(u64 x) { return x * 2654435761 >> 7; }
u64 partial(u64 x) { return 1000003 / x; }
void reject(void) { longjmp(rejected, 1); }

void touch(const void *at, size_t size, int reads) {
    size_t offset = (uintptr_t)at - (uintptr_t)open_memory, array = offset / SPACING;
    offset %= SPACING;
    if (array >= COUNT || offset + size > N * sizes[array] || ++touches > MOST_TOUCHES) reject();
    struct range *range = &ranges[epoch][array];
    if (!range->high || offset < range->low) range->low = offset;
    if (offset + size > range->high) range->high = offset + size;
    accessed[epoch][array][offset / sizes[array]] = 1;
    u8 *known = &fate[array][offset / sizes[array]];
    if (*known == UNTOUCHED) *known = reads || size < sizes[array] ? READ : WRITTEN;
}

static void point(struct world *w) {
#define POINT(type, name) w->name = (type *)starts[name##_];
    ARRAYS(POINT)
    w->alias = w->a + 3;
}

static void allow(int array, struct range range) {
    uintptr_t low = (uintptr_t)(starts[array] + range.low) & -PAGE;
    if (range.high && mprotect((void *)low, (uintptr_t)starts[array] + range.high - low, PROT_READ | PROT_WRITE)) abort();
}

static void forbid_all(void) {
    if (mprotect(fenced, (2 * COUNT + 1) * SPACING, PROT_NONE)) abort();
}

static void allow_all(void) {
    for (int array = 0; array < COUNT; array++) allow(array, (struct range){0, N * sizes[array]});
}

static void fence(void) {
    forbid_all();
    for (int array = 0; array < COUNT; array++) {
        struct range all = ranges[epoch][array], run = {0, 0};
        for (size_t i = 0, size = sizes[array]; i < N; i++) {
            if (!accessed[epoch][array][i]) continue;
            if (run.high && i * size >= run.high + PAGE) allow(array, run), run.high = 0;
            if (!run.high) run.low = i * size > all.low ? i * size : all.low;
            run.high = (i + 1) * size < all.high ? (i + 1) * size : all.high;
        }
        allow(array, run);
    }
}

static int next_epoch(void) {
    if (++calls % calls_in_epoch || epoch == EPOCHS - 1) return 0;
    epoch++;
    return !tracing;
}

void remap(void) {
    if (next_epoch()) fence();
}

void reallocate(struct world *w) {
    static const int movable[] = {a_, b_, key_, out_};
    if (!next_epoch()) return;
    allow_all();
    for (int i = 0; i < 4; i++) {
        int array = movable[i];
        char *old = starts[array];
        starts[array] += old < fenced + COUNT * SPACING ? COUNT * SPACING : -COUNT * SPACING;
        allow(array, (struct range){0, N * sizes[array]});
        memcpy(starts[array], old, N * sizes[array]);
    }
    point(w);
    fence();
}

static struct node *later(struct world *w, long i, u64 one_in) {
    long to = i + 1 + draw() % 5;
    return to < N && draw() % one_in ? w->nodes + to : NULL;
}

static void fill(struct world *w, u64 seed, int input) {
    static const long long_trips[INPUTS] = {N / 3, 3, 70, N - 40};
    point(w);
    state = seed * INPUTS + input;
    w->n = long_trips[input] + draw() % 7 - 3, w->m = draw() % 7, w->step = 1 + draw() % 3;
    w->head = 0, w->tail = 1 + draw() % 40;
    w->limit = 2 + draw() % (draw() % 2 ? 600 : 40000);
    u64 unflagged = draw() % 2 ? 3 : 200, chain = draw() % 2 ? 3 : 40, ordered = draw() % 4 == 0;
    for (long i = 0, row = 0; i < N; i++) {
        w->a[i] = ordered ? i : draw() % N, w->b[i] = draw() % N, w->c[i] = draw() % N, w->d[i] = draw() % N;
        w->flag[i] = draw() % unflagged ? 1 + draw() % 4 : 0;
        w->key[i] = draw() << 20 ^ draw();
        w->divisor[i] = (int)(draw() % 7) - 2;
        w->row[i] = row, row += draw() % 4, row = row < N ? row : N;
        w->risky_index[i] = w->flag[i] ? (long)(draw() % N) : -(long)(draw() << 12) - N;
        w->ptr[i] = w->nodes + draw() % N;
        w->risky_node[i] = w->flag[i] ? w->nodes + draw() % N : (struct node *)(draw() * 8);
        w->maybe[i] = w->flag[i] ? w->nodes + draw() % N : NULL;
        w->nodes[i].next = later(w, i, chain), w->nodes[i].other = later(w, i, 2);
        w->nodes[i].index = draw() % N, w->nodes[i].value = draw();
        w->nodes[i].payload = w->nodes[i].index & 1 ? w->nodes + draw() % N : (struct node *)(draw() * 8);
        w->jagged[i] = w->queue + draw() % (N - 8);
        w->queue[i] = draw() % N, w->out[i] = draw() % 3, w->real[i] = draw() % (4 * N) / 4.0;
    }
    w->stop = w->b[w->n] = w->a[w->n];
    epoch = calls = touches = 0, calls_in_epoch = 1 + draw() % (w->n / 4 + 1);
}

static void spoil(void) {
    for (int array = 0; array < COUNT; array++)
        for (size_t i = 0, size = sizes[array]; i < N; i++) {
            if (fate[array][i] == READ) continue;
            const u64 garbage[] = {0, -1, state, N + 1500, 0x80000000, (uintptr_t)fenced};
            u64 word = garbage[draw() % 6];
            for (size_t at = 0; at < size; at += 8) memcpy(starts[array] + i * size + at, &word, size < 8 ? size : 8);
        }
}

/* Sums what the program may have written. */
static u64 digest(struct world *w, u64 sum) {
#define ADD(name, field) if (fate[name##_][i]) sum = sum * 31 + w->name[i] field;
    for (long i = 0; i < N; i++) { ADD(a, ) ADD(b, ) ADD(flag, ) ADD(queue, ) ADD(out, ) ADD(divisor, ) ADD(nodes, .value) }
    return sum;
}

static void run(int number, int input) {
    struct world *w = &global;
    memset(ranges, 0, sizeof ranges), memset(fate, 0, sizeof fate), memset(accessed, 0, sizeof accessed);
    for (int array = 0; array < COUNT; array++) starts[array] = open_memory + array * SPACING;
    tracing = 1;
    fill(w, seeds[number], input);
    if (setjmp(rejected)) return;
    u64 expected = digest(w, programs[number](w, 1));

    for (int array = 0; array < COUNT; array++) {
        struct range range = ranges[draw() % (epoch + 1)][array];
        starts[array] = fenced + array * SPACING + SPACING / 2 - (draw() % 3 ? range.high : range.low);
        starts[array] -= (uintptr_t)starts[array] % (sizes[array] < 8 ? sizes[array] : 8);
    }
    tracing = 0;
    allow_all();
    fill(w, seeds[number], input);
    spoil();
    fence();
    snprintf(running, sizeof running, "fault in program %lu on input %d\n", seeds[number], input);
    u64 result = programs[number](w, 0);
    allow_all();
    result = digest(w, result);
    printf("program %lu input %d: %lx%s\n", seeds[number], input, result, result == expected ? "" : " WRONG");
}

/* The runtime's Slot. */
struct slot { int64_t budget; u64 version, scale; int64_t whole; };
static int fickle;
static long switches;
__attribute__((weak)) struct slot *__real___forerun_govern(void *, void *);

/* These programs end before the real governor has switched often. This one orders very short strips of
 * any version at any distance. */
struct slot *__wrap___forerun_govern(void *pointer, void *region) {
    struct slot *slot = __real___forerun_govern(pointer, region);
    if (!fickle) return slot;
    u64 version = draw() % 2;
    switches += version != slot->version;
    *slot = (struct slot){1 + draw() % (draw() % 2 ? 3 : 90), version, 1 << draw() % 6, draw() % 3 ? 0 : draw() % 99};
    return slot;
}

static void on_fault(int signal) { _exit(write(2, running, strlen(running)) < 0 ? 1 : signal); }

int main(int argc, char **argv) {
    fickle = argc > 1;
    fenced = mmap(NULL, (2 * COUNT + 1) * SPACING, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    open_memory = mmap(NULL, COUNT * SPACING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, on_fault), signal(SIGBUS, on_fault), signal(SIGFPE, on_fault);
    for (int number = 0; programs[number]; number++)
        for (int input = 0; input < INPUTS; input++) run(number, input);
    fprintf(stderr, "%ld\n", switches);
    return 0;
}
