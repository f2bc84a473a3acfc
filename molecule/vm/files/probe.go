// A static program, which no preload can reach. It prints what the kernel's paths say of NVIDIA.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func show(pattern, word string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		for _, line := range strings.Split(string(text), "\n") {
			if strings.Contains(line, word) {
				fmt.Println(path, line)
			}
		}
	}
}

func main() {
	show("/sys/bus/pci/devices/*/class", "0x0302")
	show("/proc/driver/nvidia/gpus/*/information", "Model")
	show("/proc/modules", "nvidia ")
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*")
	fmt.Println(devices)
	log, _ := syscall.Open("/dev/kmsg", syscall.O_RDONLY|syscall.O_NONBLOCK, 0)
	for record := make([]byte, 8192); ; {
		size, err := syscall.Read(log, record)
		if err != nil {
			return
		}
		if strings.Contains(string(record[:size]), "NVRM: Xid") {
			fmt.Print(string(record[:size]))
		}
	}
}
