#include <bit>
#include <cmath>

#include "absl/strings/substitute.h"
#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

class InstructionsTest : public KernelTest {
 protected:
  // Each case leaves its result in %h0, %r0, %d0 or %p0, whichever its last instruction names
  // first.
  void Check(std::initializer_list<std::pair<std::string, uint64_t>> cases) {
    for (const auto& [code, expected] : cases) {
      const char kind = code[code.find('%', code.rfind(';') + 1) + 1];
      const char* widen = kind == 'h'   ? "cvt.u64.u16 %d0, %h0;"
                          : kind == 'r' ? "cvt.u64.u32 %d0, %r0;"
                          : kind == 'p' ? "selp.u64 %d0, 1, 0, %p0;"
                                        : "";
      EXPECT_EQ(RunBody(code + ";" + widen + "st.global.u64 [%out], %d0;", 1), "");
      EXPECT_EQ(Output<uint64_t>(1)[0], expected) << code;
    }
  }
};

TEST_F(InstructionsTest, Integers) {
  Check({
      {"mul.lo.s16 %h0, -1, -1", 1},
      {"mul.hi.s32 %r0, -2, 3", 0xffffffff},
      {"mul.hi.u64 %d0, -1, 16", 15},
      {"mul.wide.s32 %d0, -2, 3", -6},
      {"mul.wide.u16 %r0, -1, -1", 0xfffe0001},
      {"mad.hi.u32 %r0, -1, 4, 1", 4},
      {"div.s32 %r0, 0x80000000, -1", 0x80000000},
      {"div.s16 %h0, -7, 2", 0xfffd},
      {"rem.s64 %d0, -7, 2", -1},
      {"div.u32 %r0, 1, 0", 0xffffffff},
      {"abs.s16 %h0, -5", 5},
      {"min.s16 %h0, -1, 1", 0xffff},
      {"min.u16 %h0, -1, 1", 1},
      {"min.relu.s32 %r0, -1, 5", 0},
      {"max.relu.s32 %r0, -1, 5", 5},
      {"add.sat.s32 %r0, 0x7fffffff, 1", 0x7fffffff},
      {"add.s16x2 %r0, 0x1ffff, 0x10001", 0x20000},
      {"add.cc.u64 %d1, -1, 1; addc.u64 %d0, 1, 1", 3},
      {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 1", 3},
      {"mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, -1, 4, 0", 4},
  });
}

TEST_F(InstructionsTest, Bits) {
  Check({
      {"shl.b32 %r0, 1, 32", 0},
      {"shr.s16 %h0, 0x8000, 99", 0xffff},
      {"shr.u16 %h0, -1, 15", 1},
      {"shf.l.wrap.b32 %r0, 0xf0000000, 1, 36", 0x1f},
      {"shf.r.clamp.b32 %r0, 1, 2, 40", 2},
      {"bfe.s32 %r0, 0xa0, 4, 4", 0xfffffffa},
      {"bfe.u32 %r0, 0xa0000000, 28, 8", 10},
      {"bfe.s64 %d0, -1, 70, 1", -1},
      {"bfi.b32 %r0, 0x15, 0xfff, 4, 4", 0xf5f},
      {"prmt.b32 %r0, 0x03020180, 0x07060504, 0x8170", 0xff010780},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a},
      {"popc.b64 %r0, -1", 64},
      {"clz.b32 %r0, 0", 32},
      {"brev.b32 %r0, 3", 0xc0000000},
      {"bfind.s32 %r0, -5", 2},
      {"bfind.shiftamt.u32 %r0, 0", 0xffffffff},
      {"mov.b64 {_, %r1}, 0x1234567800000000; mov.b32 {%h1, %h2}, %r1; mov.b32 %r0, {%h1, %h1}",
       0x56785678},
      {"mov.pred %p1, -1; not.pred %p0, %p1", 0},
      {"st.global.u8 [%in], 0x80; ld.global.s8 %d0, [%in]", -128},
      {"st.global.u8 [%in], 0x80; ld.global.nc.b8 %h0, [%in]", 128},
  });
}

TEST_F(InstructionsTest, Floats) {
  Check({
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"add.rp.f32 %r0, 1.0, 1e-30", 0x3f800001},
      {"add.rm.f64 %d0, 1.0, -1e-300", 0x3fefffffffffffff},
      {"mul.rz.f32 %r0, 1e30, 1e30", 0x7f7fffff},
      {"add.f32 %r0, 0f00000001, 0f00000001", 2},
      {"add.ftz.f32 %r0, 0f00000001, 0f00000001", 0},
      {"add.sat.f32 %r0, 1.0, 1.0", 0x3f800000},
      {"div.rn.f32 %r0, 0.0, 0.0", 0x7fffffff},
      {"min.f32 %r0, 0.0, -0.0", 0x80000000},
      {"max.f32 %r0, 0f7FC00000, 1.0", 0x3f800000},
      {"max.NaN.f32 %r0, 1.0, 0f7FC00000", 0x7fffffff},
      {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
      {"sqrt.rn.f32 %r0, 2.0", 0x3fb504f3},
      {"ex2.approx.ftz.f32 %r0, -130.0", 0},
      {"lg2.approx.f32 %r0, 8.0", 0x40400000},
      {"add.rn.f16x2 %r0, 0x3c004000, 0x3c003c00", 0x40004200},
      // The product is a tie, which the tiny addend breaks.
      {"fma.rn.bf16 %h0, 0x3f88, 0x3f88, 0x0080", 0x3f91},
  });
}

TEST_F(InstructionsTest, Comparisons) {
  Check({
      {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 %p0, 0f7FC00000, 1.0", 1},
      {"setp.ge.f64 %p0, 0.0, -0.0", 1},
      {"setp.lt.s16 %p0, -1, 0", 1},
      {"setp.lo.u32 %p0, -1, 0", 0},
      {"setp.hs.u64 %p0, 3, 3", 1},
      {"setp.eq.u32 %p1|%p2, 1, 2; setp.gt.and.f16 %p0, 0x3c00, 0, %p2", 1},
      {"mov.pred %p1, 1; setp.eq.or.u32 %p0, 1, 2, !%p1", 0},
      {"set.lt.f32.s32 %r0, -1, 0", 0x3f800000},
      {"set.lt.u32.f32 %r0, 1.0, 2.0", 0xffffffff},
      {"slct.b32.f32 %r0, 1, 2, -0.0", 1},
      {"testp.subnormal.f32 %p0, 0f00000001", 1},
  });
}

TEST_F(InstructionsTest, Conversions) {
  Check({
      {"cvt.s32.s8 %r0, 0x180", 0xffffff80},
      {"cvt.sat.u8.s32 %r0, 300", 255},
      {"mov.u32 %r1, -1; cvt.s64.s32 %d0, %r1", -1},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rmi.s32.f32 %r0, -0.5", 0xffffffff},
      {"cvt.rzi.u16.f32 %h0, -3.0", 0},
      {"mov.f32 %r1, 1e10; cvt.rzi.s32.f32 %r0, %r1", 0x7fffffff},
      {"mov.b32 %r1, -1; cvt.rzi.s32.f32 %r0, %r1", 0},
      {"cvt.rzi.s64.f32 %d0, 0f7FC00000", 0x8000000000000000},
      {"cvt.rzi.u64.f64 %d0, 1e19", 10000000000000000000u},
      {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001},
      {"cvt.rz.f64.s64 %d0, 0x7fffffffffffffff", 0x43dfffffffffffff},
      {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3c01},
      {"cvt.rp.f16.f32 %h0, 1e-30", 1},
      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7c00},
      {"cvt.rn.satfinite.f16.f32 %h0, 1e9", 0x7bff},
      {"cvt.rpi.f32.f32 %r0, -0.5", 0x80000000},
      {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3f802000},
      {"mov.b32 %r1, 0x3f801000; cvt.rna.tf32.f32 %r0, %r1", 0x3f802000},
      {"cvt.rn.f16x2.f32 %r0, 1.0, 2.0", 0x3c004000},
      {"mov.f32 %r1, 1.0; mov.f32 %r2, 2.0; cvt.rn.bf16x2.f32 %r0, %r1, %r2", 0x3f804000},
  });
}

TEST(FloatsTest, FastConversionsAgreeWithTheGeneralOne) {
  for (uint32_t high = 0; high < 1 << 20; ++high) {
    for (const uint32_t low : {0, 1, 0xfff}) {
      const float value = std::bit_cast<float>(high << 12 | low);
      ASSERT_EQ(FloatToHalf(value), Narrow(value, kF16)) << value;
      ASSERT_EQ(FloatToBfloat(value), Narrow(value, kBf16)) << value;
      const double wide = value * 1.0000001;
      ASSERT_EQ(Narrow(wide, kF32), std::bit_cast<uint32_t>(Canonical(static_cast<float>(wide))))
          << wide;
    }
  }
  for (uint16_t half = 0; half <= 0x7c00; ++half) ASSERT_EQ(Narrow(HalfToFloat(half), kF16), half);
}

// Where the manual puts element i of a lane's fragment.
struct Place {
  int row, column;
};

Place PlaceInA(bool tf32, int lane, int i) {
  if (tf32) return {lane / 4 + (i % 2) * 8, lane % 4 + (i / 2) * 4};
  return {lane / 4 + (i % 4 < 2 ? 0 : 8), lane % 4 * 2 + i % 2 + (i < 4 ? 0 : 8)};
}

Place PlaceInB(bool tf32, int lane, int i) {
  return {tf32 ? lane % 4 + i * 4 : lane % 4 * 2 + i % 2 + (i < 2 ? 0 : 8), lane / 4};
}

TEST_F(InstructionsTest, MmaTruncatesSumsOfTf32) {
  struct Case {
    float old_sum, product, sum;  // The sum takes four such products.
  };
  // The third one's products are all below the last bit that is kept.
  for (const auto [old_sum, product, sum] : {Case{1, 0x1p-24, 1 + 0x1p-22},
                                             {-1, -0x1.cp-24, -1 - 0x1p-22},
                                             {1, 0x1.cp-25, 1},
                                             {0x1.000006p0, 0.25, 0x1.000002p1},
                                             {0, 0x1p-130, 0x1p-128},
                                             {1, 0x1p127, INFINITY}}) {
    const std::string code = absl::Substitute(
        R"(
        mov.b32 %r0, $0; mov.b32 %r4, $1; mov.b32 %r5, 0x3f800000;
        mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32
            {%r6, %r7, %r8, %r9}, {%r4, %r4}, {%r5}, {%r0, %r0, %r0, %r0};
        st.b32 [%out], %r6;)",
        std::bit_cast<uint32_t>(old_sum), std::bit_cast<uint32_t>(product));
    ASSERT_EQ(RunBody(code), "");
    EXPECT_EQ(Output<float>(1)[0], sum) << old_sum << " and " << product;
  }
}

TEST_F(InstructionsTest, MmaFollowsTheManualsLayouts) {
  const auto a = [](Place p) { return (p.row * 37 + p.column * 11) % 61 - 30; };
  const auto b = [](Place p) { return (p.row * 5 + p.column * 23) % 59 - 29; };
  for (const auto& [name, depth] : {std::pair<std::string, int>{"f16", 16},
                                    {"f16", 8},
                                    {"bf16", 16},
                                    {"bf16", 8},
                                    {"tf32", 8},
                                    {"tf32", 4}}) {
    const Type type = *TypeNamed(name);
    const bool tf32 = type == kTf32;
    // Each lane has four words of A, two of B, two unused, and four of C.
    input_ = Upload(Tabulate(32 * 12, [&](int index) -> uint32_t {
      const int lane = index / 12, word = index % 12;
      const auto element = [&](int i) {
        return Narrow(word < 4 ? a(PlaceInA(tf32, lane, i)) : b(PlaceInB(tf32, lane, i)), type);
      };
      if (word >= 8) return Narrow(lane * 4 + word - 8, kF32);
      return tf32 ? element(word % 4) | 0x1fff
                  : element(word % 4 * 2) | element(word % 4 * 2 + 1) << 16;
    }));
    const std::string code = absl::Substitute(
        R"(
        mad.wide.u32 %d0, %t, 48, %in; ld.v4.b32 {%r0, %r1, %r2, %r3}, [%d0];
        ld.v2.b32 {%r4, %r5}, [%d0+16]; ld.v4.b32 {%r6, %r7, %r8, %r9}, [%d0+32];
        mma.sync.aligned.m16n8k$0.row.col.f32.$1.$1.f32
            {%r0, %r1, %r2, %r3}, $2, {%r6, %r7, %r8, %r9};
        mad.wide.u32 %d0, %t, 16, %out; st.v4.b32 [%d0], {%r0, %r1, %r2, %r3};)",
        depth, name,
        depth * type.bits == 256 ? "{%r0, %r1, %r2, %r3}, {%r4, %r5}" : "{%r0, %r1}, {%r4}");
    ASSERT_EQ(RunBody(code), "");
    EXPECT_EQ(Output<float>(128), Tabulate<float>(128,
                                                  [&](int index) {
                                                    const int lane = index / 4, i = index % 4;
                                                    int sum = index;
                                                    for (int k = 0; k < depth; ++k)
                                                      sum += a({lane / 4 + i / 2 * 8, k}) *
                                                             b({k, lane % 4 * 2 + i % 2});
                                                    return sum;
                                                  }))
        << name << depth;
    EXPECT_EQ(counters_.mma_instructions, 1);
  }
}

TEST_F(InstructionsTest, LdmatrixDealsRowsOrColumns) {
  input_ = Upload(Tabulate<uint16_t>(256, [](int i) { return i; }));
  for (const bool transpose : {false, true}) {
    // The lanes point at the rows in reverse.
    ASSERT_EQ(RunBody(std::string(R"(mad.lo.u32 %r0, %t, 16, %s; mad.wide.u32 %d0, %t, 16, %in;
        cp.async.cg.shared.global [%r0], [%d0], 16; cp.async.wait_all; bar.sync 0; xor.b32 %r0, %r0, 496;
        ldmatrix.sync.aligned.m8n8.x4)") +
                      (transpose ? ".trans" : "") + R"(.shared.b16 {%r0, %r1, %r2, %r3}, [%r0];
        mad.wide.u32 %d0, %t, 16, %out; st.v4.b32 [%d0], {%r0, %r1, %r2, %r3};)"),
              "");
    EXPECT_EQ(Output<uint16_t>(256), Tabulate<uint16_t>(256, [&](int index) {
                const int lane = index / 8, matrix = index % 8 / 2;
                int row = lane / 4, column = lane % 4 * 2 + index % 2;
                if (transpose) std::swap(row, column);
                return (31 - (8 * matrix + row)) * 8 + column;
              }));
  }
}

}  // namespace

}  // namespace modelc::cuda::emulator
