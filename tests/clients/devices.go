// Prints a node's GPUs and MIG devices as go-nvml and go-nvlib see them.
package main

import (
	"fmt"
	"log"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func main() {
	library := nvml.New()
	if result := library.Init(); result != nvml.SUCCESS {
		log.Fatal(result)
	}
	defer library.Shutdown()
	err := device.New(library).VisitDevices(func(index int, gpu device.Device) error {
		name, _ := gpu.GetName()
		architecture, _ := gpu.GetArchitectureAsString()
		errors, _ := gpu.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
		profiles, err := gpu.GetMigProfiles()
		if err != nil {
			return err
		}
		fmt.Println("gpu", index, name, architecture, "errors", errors, profiles)
		return gpu.VisitMigDevices(func(_ int, part device.MigDevice) error {
			uuid, _ := part.GetUUID()
			profile, err := part.GetProfile()
			fmt.Println("mig", profile, uuid)
			return err
		})
	})
	if err != nil {
		log.Fatal(err)
	}
}
