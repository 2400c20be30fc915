/* The standard library's searches, unmodified. Their sites lie in its headers, so each routine is checked. */
#include "data.h"
#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

using Keys = std::vector<long>;

extern "C" KERNEL long in_a_map(const std::map<long, long> &map, const Keys &keys) { // routine: scout of in_a_map: exact
    long sum = 0;
    for (long key : keys) sum += map.find(key)->second;
    return sum;
}

extern "C" KERNEL long counted(std::unordered_map<long, long> &map, const Keys &keys) { // routine: scout of counted
    long sum = 0;
    for (long key : keys) sum += map[key]++;
    return sum;
}

using Words = std::vector<std::string>;

extern "C" KERNEL long by_name(const std::unordered_map<std::string, long> &map, const Words &words) { // routine: scout of by_name
    long sum = 0;
    for (const std::string &word : words) sum += map.count(word);
    return sum;
}

extern "C" KERNEL long ranked(const std::vector<double> &sorted, const Keys &keys) { // routine: scout of ranked: exact
    long sum = 0;
    for (long key : keys) sum += std::lower_bound(sorted.begin(), sorted.end(), 8.0 * key) - sorted.begin();
    return sum;
}

__attribute__((annotate("no_forerun"))) int main() {
    long n = size;
    int *first = permutation(n), *second = permutation(n);
    std::map<long, long> map;
    std::unordered_map<long, long> counts;
    std::unordered_map<std::string, long> names;
    std::vector<double> sorted;
    Keys keys(second, second + n);
    Words words;
    for (long i = 0; i < n; i++) {
        map[first[i]] = i, names[std::to_string(first[i])] = i, words.push_back(std::to_string(second[i]));
        for (int k = 0; k < 8; k++) sorted.push_back(8 * i + k);
    }
    SHOW(in_a_map(map, keys)), SHOW(ranked(sorted, keys));
    for (int round = 0; round < 6; round++) SHOW(counted(counts, keys)), SHOW(by_name(names, words));
}
