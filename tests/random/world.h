/* The data of the random programs. tests/cli/random writes the programs, and harness.c runs them. */
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

/* The elements of every array. Indices in the arrays are below it. */
#define N 1024

struct node {
    struct node *next, *other; /* Later nodes, or null. */
    struct node *payload;      /* Wild unless the index is odd. */
    u32 index;
    u64 value;
};

/* Where flag[i] is zero, risky_index[i] and risky_node[i] are wild. */
#define ARRAYS(X)                                                                                   \
    X(u32, a) X(int, b) X(u16, c) X(long, d) X(u8, flag) X(u64, key) X(int, divisor) X(int, row)    \
    X(long, risky_index) X(struct node *, risky_node) X(struct node *, maybe) X(struct node *, ptr) \
    X(struct node, nodes) X(u32 *, jagged) X(u32, queue) X(u64, out) X(double, real)

struct world {
#define FIELD(type, name) type *name;
    ARRAYS(FIELD)
    u32 *alias; /* Points into a. */
    long n, m; /* A long and a short trip count. */
    long step, head, tail;
    struct node *current, *coming; /* An iterator's place in a chain. */
    u32 stop; /* A value that a and b hold. */
    u64 limit;
};

extern struct world global;

/* Makes readable only what the program accesses until its next call of this or of reallocate. */
void remap(void);
/* Also moves a, b, key and out to other addresses. */
void reallocate(struct world *);
u64 opaque(u64);
u64 pure(u64) __attribute__((const));
/* Traps on zero. */
u64 partial(u64) __attribute__((const));

#ifdef TRACE
void touch(const void *, size_t, int reads);
_Noreturn void reject(void);
#define R(place) ({ __auto_type at_ = &(place); touch(at_, sizeof *at_, 1); *at_; })
#define SET(place, to) ({ __auto_type to_ = (to); __auto_type at_ = &(place); touch(at_, sizeof *at_, 0); *at_ = to_; })
#define NONZERO(value) ({ __auto_type by_ = (value); if (!by_) reject(); by_; })
#define NAME(name) traced_##name
#else
#define R(place) (place)
#define SET(place, to) ((place) = (to))
#define NONZERO(value) (value)
#define NAME(name) name
#endif

static inline u64 mix(u64 x) { return (x ^ x >> 29) * 0x9e3779b97f4a7c15 >> 20; }
__attribute__((noinline, unused)) static u64 mix_apart(u64 x) { return x & 1 ? mix(x) : x * 31 >> 3; }
__attribute__((noinline, unused)) static u64 quotient(u64 x) { return 1000003 / x; }

typedef u64 program(struct world *, int traced);
