package watch

import (
	"bytes"
	"strings"
)

// The opcodes of a pickle that show which tensors it refers to.
const (
	opPersistentID       = 'Q'
	opText, opShortText  = 'X', 0x8c
	opPut, opLongPut     = 'q', 'r'
	opGet, opLongGet     = 'h', 'j'
	opMemoize, opFrame   = 0x94, 0x95
	opGlobal, opInstance = 'c', 'i'
	opsWithALine         = "FILPSVgp"
)

var (
	// fixedArgument is the size of an opcode's argument, and countedArgument that of the length which comes before it.
	fixedArgument   = [256]int{'K': 1, opGet: 1, opPut: 1, 0x80: 1, 0x82: 1, 'M': 2, 0x83: 2, 'J': 4, opLongGet: 4, opLongPut: 4, 0x84: 4, 'G': 8, opFrame: 8}
	countedArgument = [256]int{'U': 1, 'C': 1, 0x8a: 1, opShortText: 1, 'T': 4, opText: 4, 'B': 4, 0x8b: 4, 0x8d: 8, 0x8e: 8, 0x96: 8}
)

// storageKeys lists the records that a torch.save pickle refers to, without running it.
// Each reference is the tuple ("storage", type, key, device, size), and its key is a number.
func storageKeys(pickle []byte) (keys []string) {
	memo, memoized := map[uint64]string{}, uint64(0)
	// pushed has the last four values, where they could be keys: before a reference, its key, device, size and tuple.
	var pushed [4]string
	for len(pickle) > 0 {
		op := pickle[0]
		var argument []byte
		argument, pickle = cutArgument(op, pickle[1:])
		value := ""
		switch op {
		case opFrame:
			continue
		case opPut, opLongPut, opMemoize:
			index := memoized
			if memoized++; op != opMemoize {
				index = littleEndian(argument)
			}
			if pushed[3] != "" {
				memo[index] = pushed[3]
			}
			continue
		case opGet, opLongGet:
			value = memo[littleEndian(argument)]
		case opText, opShortText:
			if len(bytes.Trim(argument, "0123456789")) == 0 {
				value = string(argument)
			}
		case opPersistentID:
			if pushed[0] != "" {
				keys = append(keys, pushed[0])
			}
		}
		pushed = [4]string{pushed[1], pushed[2], pushed[3], value}
	}
	return keys
}

// cutArgument leaves no rest of a pickle that ends too soon.
func cutArgument(op byte, data []byte) (argument, rest []byte) {
	size := uint64(fixedArgument[op])
	switch width := countedArgument[op]; {
	case width > len(data):
		return nil, nil
	case width > 0:
		size, data = littleEndian(data[:width]), data[width:]
	case op == opGlobal || op == opInstance:
		_, data, _ = bytes.Cut(data, []byte("\n"))
		fallthrough
	case strings.IndexByte(opsWithALine, op) >= 0:
		argument, rest, _ = bytes.Cut(data, []byte("\n"))
		return argument, rest
	}
	if size > uint64(len(data)) {
		return nil, nil
	}
	return data[:size], data[size:]
}

func littleEndian(data []byte) (number uint64) {
	for i, b := range data {
		number |= uint64(b) << (8 * i)
	}
	return number
}
