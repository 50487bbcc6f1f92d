// What a process costs before it does anything. It does not even load the library.

int main() {}
