/* The file that clang is told to load. It checks LLVM's version, and only then loads the plugin.
 *
 * The plugin cannot check for itself: in another LLVM it either fails to load, for want of some C++
 * symbol, or crashes in the constructors of its options. This file uses nothing of LLVM but one stable
 * C function. The root's build.rs compiles it for each version, which it gives as PLUGIN_LLVM. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* llvm::PassPluginLibraryInfo; plugin.cpp asserts its size. */
struct plugin_info {
    void *words[PLUGIN_LLVM >= 22 ? 5 : 4];
};

static struct plugin_info (*real_info)(void);

static void refuse(const char *cause, const char *detail) {
    fprintf(stderr,
            "forerun: error: this plugin is for clang %d, but %s%s\n"
            "  hint: compile with clang-%d, or set FORERUN_CLANG to your clang and run `forerun flags` again\n",
            PLUGIN_LLVM, cause, detail, PLUGIN_LLVM);
    _exit(1);
}

static void check_version(void) {
    void (*get_version)(unsigned *, unsigned *, unsigned *) = dlsym(RTLD_DEFAULT, "LLVMGetVersion");
    if (!get_version)
        refuse("the clang that loaded it is older than 16, or does not export LLVM's C interface", "");
    unsigned major, minor, patch;
    get_version(&major, &minor, &patch);
    if (major != PLUGIN_LLVM) {
        char found[16];
        snprintf(found, sizeof found, "%u", major);
        refuse("the clang that loaded it is version ", found);
    }
}

/* A constructor, because clang reads the plugin's options before it asks for its passes. */
__attribute__((constructor)) static void load(void) {
    check_version();
    Dl_info self;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.body", dladdr(&real_info, &self) ? self.dli_fname : "");
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    real_info = plugin ? dlsym(plugin, "llvmGetPassPluginInfo") : NULL;
    if (!real_info)
        refuse("it cannot be loaded: ", dlerror());
}

struct plugin_info llvmGetPassPluginInfo(void) { return real_info(); }
