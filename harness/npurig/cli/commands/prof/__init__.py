"""Read the captures of Huawei's profilers."""
