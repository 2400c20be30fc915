/* A shuffled list in which, between walks, one element in SHAPE moves to a random place. */
#include "kernel.h"

typedef struct Page {
  struct Page *next, *previous;
  long hits, contents[5];
} Page;

static Page ring = {.next = &ring, .previous = &ring}, *pages;
static long page_count, moves;
static Random *chance;

static void insert_after(Page *place, Page *page) {
  page->previous = place;
  page->next = place->next;
  page->next->previous = place->next = page;
}

static void prepare(long bytes, long shape, Random *random) {
  page_count = bytes / sizeof(Page);
  moves = page_count / shape + 1;
  chance = random;
  pages = allocate(page_count, sizeof *pages);
  for (long i = 0; i < page_count; i++) insert_after(i ? &pages[random_below(random, i)] : &ring, &pages[i]);
}

static uint64_t run(long pass) {
  for (long i = 0; i < moves; i++) {
    Page *page = &pages[random_below(chance, page_count)], *place = &pages[random_below(chance, page_count)];
    if (page == place) continue;
    page->previous->next = page->next;
    page->next->previous = page->previous;
    insert_after(place, page);
    page->hits += pass;
  }
  uint64_t digest = 0;
  for (const Page *page = ring.next; page != &ring; page = page->next) {
    digest = 5 * digest + page->hits;
  }
  return digest;
}
