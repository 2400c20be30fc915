//! The programs of the benchmark, and their inputs.

use crate::debian::Package;
use crate::inputs::Contents::{self, Copy, Genome, Lattice, Packages, Reads, RevisedText, Text};

pub struct Program {
    pub name: &'static str,
    pub code: Code,
    pub train: Input,
    pub measure: &'static [Input],
    /// The file with its result. Without one, the result is what it prints.
    pub result_file: Option<&'static str>,
}

impl Program {
    /// False for code that needs x86's vector instructions, on any other processor.
    pub fn suits_this_processor(&self) -> bool {
        cfg!(target_arch = "x86_64")
            || !matches!(self.code, Code::External(code) if code.flags.contains("-msse"))
    }
}

pub enum Code {
    /// The C files of the folder with the program's name, which also holds hand.patch.
    Demo,
    External(&'static External),
}

/// Somebody else's code, compiled unmodified.
#[derive(Hash)]
pub struct External {
    pub package: Package,
    /// Paths in the package, separated by spaces; `folder/*.c` stands for many, and `!path` leaves one out.
    pub files: &'static str,
    /// For a library, the file in external/ that calls it.
    pub driver: Option<&'static str>,
    pub flags: &'static str,
    pub link_flags: &'static str,
}

#[derive(Hash)]
pub struct Input {
    pub name: &'static str,
    pub size: &'static str,
    /// The command line, split at commas.
    pub arguments: &'static str,
    pub files: &'static [(&'static str, Contents)],
}

const fn input(name: &'static str, size: &'static str, arguments: &'static str) -> Input {
    Input { name, size, arguments, files: &[] }
}

pub const MCF: Program = Program {
    name: "mcf",
    code: Code::Demo,
    train: input("train", "4,000 trips", "4000,2"),
    measure: &[input("paper", "16,555 trips", "16555,1"), input("large", "120,000 trips", "120000,1")],
    result_file: None,
};

pub const PROGRAMS: &[Program] = &[
    MCF,
    Program {
        name: "equake",
        code: Code::Demo,
        train: input("train", "7,294 nodes", "7294,60,2"),
        measure: &[
            input("paper", "30,169 nodes", "30169,200,1"),
            input("large", "120,000 nodes", "120000,80,1"),
        ],
        result_file: None,
    },
    Program {
        name: "ks",
        code: Code::Demo,
        train: input("train", "20,000 modules", "10000,60,2,2"),
        measure: &[
            input("medium", "100,000 modules", "50000,100,1,1"),
            input("large", "800,000 modules", "400000,5,1,1"),
        ],
        result_file: None,
    },
    // A patch between a generated text and a revision of it.
    Program {
        name: "bsdiff",
        code: Code::External(&BSDIFF),
        train: Input {
            files: &[("old", Text(2_000_000)), ("new", RevisedText(2_000_000))],
            ..input("train", "2 MB", "old,new,patch")
        },
        measure: &[Input {
            files: &[("old", Text(12_000_000)), ("new", RevisedText(12_000_000))],
            ..input("large", "12 MB", "old,new,patch")
        }],
        result_file: Some("patch"),
    },
    // Compresses, transposes, adds and multiplies a random matrix with six entries a column.
    Program {
        name: "csparse",
        code: Code::External(&CSPARSE),
        train: input("train", "order 400,000", "400000,2"),
        measure: &[input("large", "order 3,000,000", "3000000,1")],
        result_file: None,
    },
    // Cuts a cubic lattice, numbered at random, into 8 parts.
    Program {
        name: "metis",
        code: Code::External(&METIS),
        train: Input { files: &[("graph", Lattice(55))], ..input("train", "166,375 vertices", "graph,8") },
        measure: &[Input {
            files: &[("graph", Lattice(100))],
            ..input("large", "1,000,000 vertices", "graph,8")
        }],
        result_file: Some("graph.part.8"),
    },
    // Sorts the suffixes of a generated text.
    Program {
        name: "divsufsort",
        code: Code::External(&DIVSUFSORT),
        train: Input { files: &[("text", Text(4_000_000))], ..input("train", "4 MB", "text,suffixes") },
        measure: &[Input {
            files: &[("text", Text(30_000_000))],
            ..input("large", "30 MB", "text,suffixes")
        }],
        result_file: Some("suffixes"),
    },
    // Builds a random graph with 8 edges a vertex, and ranks it.
    Program {
        name: "igraph-pagerank",
        code: Code::External(&IGRAPH),
        train: input("train", "150,000 vertices", "150000,2,pagerank"),
        measure: &[input("large", "800,000 vertices", "800000,1,pagerank")],
        result_file: None,
    },
    // Builds such a graph, and searches it six times.
    Program {
        name: "igraph-bfs",
        code: Code::External(&IGRAPH),
        train: input("train", "150,000 vertices", "150000,2,bfs"),
        measure: &[input("large", "600,000 vertices", "600000,1,bfs")],
        result_file: None,
    },
    // Trains the default classifier on random examples with 20 features each.
    Program {
        name: "liblinear",
        code: Code::External(&LIBLINEAR),
        train: input("train", "100,000 examples", "100000,200000,2"),
        measure: &[input("large", "600,000 examples", "600000,1000000,1")],
        result_file: None,
    },
    // liblzma at preset 9 compresses a generated text.
    Program {
        name: "xz",
        code: Code::External(&XZ),
        train: Input { files: &[("text", Text(2_000_000))], ..input("train", "2 MB", "text") },
        measure: &[Input { files: &[("text", Text(7_000_000))], ..input("large", "7 MB", "text") }],
        result_file: None,
    },
    // Searches a random 3-SAT formula for a fixed number of propagations.
    Program {
        name: "minisat",
        code: Code::External(&MINISAT),
        train: input("train", "100,000 variables", "100000,2000000,2"),
        measure: &[input("large", "500,000 variables", "500000,5000000,1")],
        result_file: None,
    },
    // Indexes a random genome, and maps noisy reads of 4,000 bases.
    Program {
        name: "minimap2",
        code: Code::External(&MINIMAP2),
        train: Input {
            files: &[("genome", Genome(12_000_000)), ("reads", Reads(12_000_000))],
            ..input("train", "12,000,000 bases", "-t1,genome,reads")
        },
        measure: &[Input {
            files: &[("genome", Genome(48_000_000)), ("reads", Reads(48_000_000))],
            ..input("large", "48,000,000 bases", "-t1,genome,reads")
        }],
        result_file: None,
    },
    // Parses a package index, inverts its dependencies and prints it.
    Program {
        name: "jsoncpp",
        code: Code::External(&JSONCPP),
        train: Input { files: &[("index", Packages(80_000))], ..input("train", "80,000 packages", "index") },
        measure: &[Input {
            files: &[("index", Packages(300_000))],
            ..input("large", "300,000 packages", "index")
        }],
        result_file: None,
    },
    // Builds a network of tables and strings, and searches it three times.
    Program {
        name: "lua",
        code: Code::External(&LUA),
        train: Input { files: NETWORK, ..input("train", "150,000 people", "network.lua,150000,2") },
        measure: &[Input { files: NETWORK, ..input("large", "500,000 people", "network.lua,500000,1") }],
        result_file: None,
    },
    // Counts the placements of N queens with a decision diagram.
    Program {
        name: "buddy",
        code: Code::External(&BUDDY),
        train: input("train", "11 queens", "11,2000000,2"),
        measure: &[input("large", "12 queens", "12,10000000,1")],
        result_file: None,
    },
    // A control: compresses a generated text.
    Program {
        name: "bzip2",
        code: Code::External(&BZIP2),
        train: Input { files: &[("text", Text(3_000_000))], ..input("train", "3 MB", "-c,text") },
        measure: &[Input { files: &[("text", Text(16_000_000))], ..input("large", "16 MB", "-c,text") }],
        result_file: None,
    },
    // A control: loads, indexes, joins and sorts two tables in memory.
    Program {
        name: "sqlite",
        code: Code::External(&SQLITE),
        train: Input {
            files: QUERIES,
            ..input("train", "60,000 rows", ":memory:,.param set @rows 60000,.read sql")
        },
        measure: &[Input {
            files: QUERIES,
            ..input("large", "400,000 rows", ":memory:,.param set @rows 400000,.read sql")
        }],
        result_file: None,
    },
];

/// They hardly wait for memory, and are there to show that nothing is lost. No mean counts them.
pub const CONTROLS: [&str; 2] = ["bzip2", "sqlite"];

const QUERIES: &[(&str, Contents)] = &[("sql", Copy("external/sqlite.sql"))];
const NETWORK: &[(&str, Contents)] = &[("network.lua", Copy("external/network.lua"))];

const fn external(name: &'static str, files: &'static str) -> External {
    External { package: Package { name, configure: "" }, files, driver: None, flags: "", link_flags: "" }
}

const BSDIFF: External = External { link_flags: "-lbz2", ..external("bsdiff", "bsdiff.c") };

const CSPARSE: External = External {
    driver: Some("csparse.c"),
    flags: "-ICSparse/Include",
    ..external("suitesparse", "CSparse/Source/*.c")
};

const METIS: External = External {
    flags: "-Iinclude -IGKlib -Ilibmetis -DLINUX -D_FILE_OFFSET_BITS=64 -D_GNU_SOURCE -DNDEBUG -DNDEBUG2 \
            -DSVNINFO=\"\" -fno-strict-aliasing",
    ..external(
        "metis",
        "GKlib/*.c libmetis/*.c programs/gpmetis.c programs/cmdline_gpmetis.c programs/io.c programs/stat.c",
    )
};

const DIVSUFSORT: External = External {
    package: Package {
        name: "libdivsufsort",
        configure: "cmake -S . -B configured -DBUILD_SHARED_LIBS=OFF -DCMAKE_POLICY_VERSION_MINIMUM=3.5",
    },
    files: "lib/*.c examples/mksary.c",
    driver: None,
    flags: "-Iinclude -Iconfigured/include -DHAVE_CONFIG_H -DNDEBUG",
    link_flags: "",
};

/// Debian strips igraph's bundled libraries. CMake then fails, but only after it has written the headers,
/// and the linker drops the functions that would need those libraries.
const IGRAPH: External = External {
    package: Package {
        name: "igraph",
        configure: "cmake -S . -B configured -DBUILD_TESTING=OFF -DIGRAPH_OPENMP_SUPPORT=OFF \
                    $(for d in BLAS LAPACK ARPACK GMP PLFIT GLPK; do echo -D${d}_FOUND=1; done) \
                    || test -f configured/include/igraph_export.h",
    },
    files: "src/centrality/pagerank.c src/centrality/prpack.cpp src/centrality/prpack/*.cpp \
            src/constructors/basic_constructors.c src/core/dqueue.c src/core/error.c src/core/interruption.c \
            src/core/matrix.c src/core/memory.c src/core/vector.c src/graph/adjlist.c src/graph/attributes.c \
            src/graph/caching.c src/graph/iterators.c src/graph/type_common.c src/graph/type_indexededgelist.c \
            src/graph/visitors.c src/random/random.c src/random/rng_pcg32.c vendor/pcg/pcg-rngs-64.c \
            vendor/pcg/pcg-output-64.c vendor/pcg/pcg-output-32.c",
    driver: Some("igraph.c"),
    flags: "-Iinclude -Isrc -Ivendor -Iconfigured/include -Iconfigured/src -DPRPACK_IGRAPH_SUPPORT -DNDEBUG \
            -ffunction-sections -fdata-sections",
    link_flags: "-Wl,--gc-sections",
};

const LIBLINEAR: External =
    External { driver: Some("liblinear.c"), flags: "-I.", ..external("liblinear", "./*.cpp") };

/// The macros are what xz's configure finds on 64-bit Linux, with only the encoder of preset 9 enabled.
const XZ: External = External {
    driver: Some("xz.c"),
    flags: "-Isrc/common -Isrc/liblzma/api -Isrc/liblzma/check -Isrc/liblzma/common -Isrc/liblzma/delta \
            -Isrc/liblzma/lz -Isrc/liblzma/lzma -Isrc/liblzma/rangecoder -Isrc/liblzma/simple -DNDEBUG \
            -DHAVE_STDBOOL_H -DHAVE_STDINT_H -DHAVE_INTTYPES_H -DHAVE___BUILTIN_BSWAPXX \
            -DHAVE___BUILTIN_ASSUME_ALIGNED -DTUKLIB_FAST_UNALIGNED_ACCESS -DHAVE_CHECK_CRC32 \
            -DHAVE_ENCODER_LZMA1 -DHAVE_ENCODER_LZMA2 -DHAVE_MF_BT4",
    ..external(
        "xz-utils",
        "src/liblzma/check/check.c src/liblzma/check/crc32_fast.c src/liblzma/check/crc32_table.c \
         src/liblzma/common/block_encoder.c src/liblzma/common/block_header_encoder.c \
         src/liblzma/common/block_util.c src/liblzma/common/common.c src/liblzma/common/easy_encoder.c \
         src/liblzma/common/easy_preset.c src/liblzma/common/filter_common.c \
         src/liblzma/common/filter_encoder.c src/liblzma/common/filter_flags_encoder.c \
         src/liblzma/common/index.c src/liblzma/common/index_encoder.c src/liblzma/common/stream_encoder.c \
         src/liblzma/common/stream_flags_common.c src/liblzma/common/stream_flags_encoder.c \
         src/liblzma/common/vli_encoder.c src/liblzma/common/vli_size.c src/liblzma/lz/lz_encoder.c \
         src/liblzma/lz/lz_encoder_mf.c src/liblzma/lzma/*.c !src/liblzma/lzma/fastpos_tablegen.c \
         !src/liblzma/lzma/lzma_decoder.c !src/liblzma/lzma/lzma2_decoder.c src/liblzma/rangecoder/price_table.c",
    )
};

/// Clang refuses a default argument in a friend declaration, so that of `mkLit` moves to its definition.
const MINISAT: External = External {
    package: Package {
        name: "minisat2",
        configure: "sed -i -e '/friend Lit mkLit/s/ = false//' -e '/^inline.*mkLit/s/bool sign)/bool sign = false)/' \
                    minisat/core/SolverTypes.h",
    },
    files: "minisat/core/Solver.cc",
    driver: Some("minisat.cc"),
    flags: "-I. -std=gnu++98 -D__STDC_LIMIT_MACROS -D__STDC_FORMAT_MACROS -DNDEBUG",
    link_flags: "",
};

const MINIMAP2: External = External {
    flags: "-DHAVE_KALLOC -msse4.1",
    link_flags: "-lz -lpthread",
    ..external("minimap2", "*.c !example.c !ksw2_dispatch.c")
};

const JSONCPP: External = External {
    driver: Some("jsoncpp.cpp"),
    flags: "-Iinclude -DNDEBUG",
    ..external("libjsoncpp", "src/lib_json/*.cpp")
};

/// Lua seeds its hashes from addresses and the time. With a fixed seed, every run does the same work.
const LUA: External =
    External { flags: "-DLUA_USE_POSIX -Dluai_makeseed(L)=0", ..external("lua5.4", "src/*.c !src/luac.c") };

/// BuDDy needs only its version from config.h.
const BUDDY: External = External {
    package: Package { name: "buddy", configure: "touch config.h" },
    files: "src/*.c",
    driver: Some("buddy.c"),
    flags: "-I. -Isrc -DMAJOR_VERSION=2 -DMINOR_VERSION=4 -DPACKAGE_VERSION=\"2.4\"",
    link_flags: "",
};

const BZIP2: External =
    external("bzip2", "blocksort.c bzip2.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c");

const SQLITE: External = External {
    package: Package { name: "sqlite3", configure: "./configure --disable-tcl && make sqlite3.c shell.c" },
    files: "sqlite3.c shell.c",
    driver: None,
    flags: "-DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION",
    link_flags: "",
};
