package dev.sluice;

/**
 * The process's resident memory at one moment, in which resident = pool + outside. Immutable.
 *
 * @param limitBytes the container's limit, or the machine's RAM where there is none
 * @param isContainerLimit which of the two that is
 * @param poolBytes the host pool's share: what it has reserved, less the pages never touched
 * @param outsideBytes the rest, which no limit of Sluice covers: the Java heap, the JVM itself,
 *     other libraries, and files
 * @param javaHeapBytes what the Java heap has committed; pages that it never touched are not
 *     resident
 * @param fileBytes the resident pages of code and mapped files, which the kernel can drop
 */
public record ProcessMemory(
    long residentBytes,
    long limitBytes,
    boolean isContainerLimit,
    long poolBytes,
    long outsideBytes,
    long javaHeapBytes,
    long fileBytes) {}
