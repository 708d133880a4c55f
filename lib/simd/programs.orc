# The portable vector code. orcc also makes a plain C twin of each program, which runs wherever ORC
# cannot compile. Call them inside a TdlOrcScope.
#
# `flip` is 0 for uint8 and 0x80 for int8: it turns either type into unsigned bytes in the same
# order. Adding 1.5 * 2^23 to a float rounds it, halves to even, into its own low bits.

.init tdl_orc_compile_programs


.function tdl_orc_quantize
.dest 1 stored
.source 4 reals float
.floatparam 4 inverse_scale
.param 4 bias
.param 1 flip
.const 4 rounder 0x4b400000
.const 4 zero 0
.temp 4 value
.temp 4 is_number
.temp 2 word
.temp 1 byte

mulf value, reals, inverse_scale
cmpeqf is_number, value, value
andl value, value, is_number
addf value, value, rounder
# The bits of a negative sum are a negative integer, which the next step could wrap around.
maxsl value, value, zero
subl value, value, bias
convssslw word, value
convsuswb byte, word
xorb stored, byte, flip


.function tdl_orc_dequantize
.dest 4 reals float
.source 1 stored
.floatparam 4 scale
.param 2 zero_point
.param 1 flip
.temp 1 byte
.temp 2 word
.temp 4 value

xorb byte, stored, flip
convubw word, byte
subw word, word, zero_point
convswl value, word
convlf value, value
mulf reals, value, scale
