package store

import "hash/crc32"

// Castagnoli is the table of CRC32C, the checksum that Storage keeps.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A checksum is a polynomial over GF(2), whose highest bit is its constant term.
const (
	polynomialOne = 1 << 31
	// oneByte is x to the eighth. Multiplying by it moves a checksum past one byte.
	oneByte = polynomialOne >> 8
)

// JoinCRC32C returns the checksum of two pieces, one after the other, without reading either.
func JoinCRC32C(first, second uint32, secondSize int64) uint32 {
	for shift := uint32(oneByte); secondSize > 0; shift, secondSize = multiply(shift, shift), secondSize>>1 {
		if secondSize&1 == 1 {
			first = multiply(first, shift)
		}
	}
	return first ^ second
}

// multiply works modulo Castagnoli's polynomial.
func multiply(a, b uint32) (product uint32) {
	for term := uint32(polynomialOne); term != 0; term >>= 1 {
		if a&term != 0 {
			product ^= b
		}
		b = b>>1 ^ b&1*crc32.Castagnoli
	}
	return product
}
