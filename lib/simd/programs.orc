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
.const 4 all_but_sign 0x7fffffff
.const 4 least_nan 0x7f800001
.temp 4 value
.temp 4 is_number
.temp 2 word
.temp 1 byte

mulf value, reals, inverse_scale
# Not cmpeqf: on AArch64, ORC 0.4.33 emits the scalar instruction, which clears the other lanes.
andl is_number, value, all_but_sign
subl is_number, is_number, least_nan
shrsl is_number, is_number, 31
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


# Pooling. Each program works on m pixels of n channels. With a stride of 0 for `totals`, it folds
# all m into one.

.function tdl_orc_pool_max_bytes
.flags 2d
.dest 1 totals
.source 1 cells
.param 1 flip
.temp 1 byte

xorb byte, cells, flip
maxub totals, totals, byte


.function tdl_orc_pool_add_bytes
.flags 2d
.dest 4 totals
.source 1 cells
.param 1 flip
.temp 1 byte
.temp 2 word
.temp 4 value

xorb byte, cells, flip
convubw word, byte
convuwl value, word
addl totals, totals, value


.function tdl_orc_pool_max_floats
.flags 2d
.dest 4 totals float
.source 4 cells float

maxf totals, totals, cells


.function tdl_orc_pool_add_floats
.flags 2d
.dest 4 totals float
.source 4 cells float

addf totals, totals, cells


.function tdl_orc_pool_store_bytes
.flags 2d
.dest 1 outputs
.source 1 totals
.param 1 low
.param 1 high
.param 1 flip
.temp 1 byte

maxub byte, totals, low
minub byte, byte, high
xorb outputs, byte, flip


.function tdl_orc_pool_store_floats
.flags 2d
.dest 4 outputs float
.source 4 totals float
.floatparam 4 factor
.floatparam 4 low
.floatparam 4 high
.temp 4 value

mulf value, totals, factor
maxf value, value, low
minf outputs, value, high


# The steps are those of TdlPoolingFinish.
.function tdl_orc_pool_requantize
.flags 2d
.dest 1 outputs
.source 4 totals
.param 4 bias
.floatparam 4 divisor
.floatparam 4 inverse
.floatparam 4 low
.floatparam 4 high
.param 4 zero_point
.param 1 flip
.const 4 half_rounder 0x4ac00000
.const 4 rounder 0x4b400000
.temp 4 value
.temp 4 estimate
.temp 4 product
.temp 2 word
.temp 1 byte

subl value, totals, bias
convlf value, value
mulf estimate, value, inverse
addf estimate, estimate, half_rounder
subf estimate, estimate, half_rounder
mulf product, estimate, divisor
subf value, value, product
mulf value, value, inverse
addf value, value, estimate
maxf value, value, low
minf value, value, high
addf value, value, rounder
addl value, value, zero_point
convlw word, value
convwb byte, word
xorb outputs, byte, flip
