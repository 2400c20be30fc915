/* A std::list that was sorted after it was filled, searched with a standard algorithm. */
#include <algorithm>
#include <list>

#include "kernel.h"

struct Account {
  long number, balance, limit;
};

static std::list<Account> accounts;

static void prepare(long bytes, long shape, Random *random) {
  for (long i = 0; i < bytes / 48; i++)
    accounts.push_back({random_below(random, 1 << 30), random_below(random, 1000), 500 + shape});
  accounts.sort([](const Account &a, const Account &b) { return a.number < b.number; });
}

static uint64_t run(long pass) {
  return std::count_if(accounts.begin(), accounts.end(), [pass](const Account &account) {
    return account.balance + pass % 100 > account.limit;
  });
}
